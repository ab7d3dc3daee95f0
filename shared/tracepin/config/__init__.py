"""What people write: `tracepin.yaml`, rubrics and files of written cases. `project.py` is the place to start."""
