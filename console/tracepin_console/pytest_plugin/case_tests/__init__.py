"""What the `cases` plugin loads once it finds a case file or a suite file."""
