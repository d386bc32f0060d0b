"""Rival methods, one to a module. They are found through entry points, as an outsider's are."""
