"""What the commands show and write: progress, directories, plots and figures."""
