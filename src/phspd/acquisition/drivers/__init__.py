"""One module for each kind of camera. A vendor's SDK is imported only when its camera is opened."""
