"""The checks that compare one replay with its reference. They do no input or output."""
