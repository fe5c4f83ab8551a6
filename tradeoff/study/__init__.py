"""The study on images. Each kind of step has a folder with its plan, its run and its report."""
