"""The command line. Modules that `--help` needs import nothing heavier than click."""
