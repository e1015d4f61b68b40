"""What a command does with one problem: read it, run on it, and render what came out."""
