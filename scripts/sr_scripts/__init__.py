"""The `sr-region` command: arguments in; tables, plots and files out."""
