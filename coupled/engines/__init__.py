"""What runs a model: the Engine protocol, what all engines share, and a package for each."""
