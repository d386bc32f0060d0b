"""Clocks and the TCP protocol between the hosts of a rig."""
