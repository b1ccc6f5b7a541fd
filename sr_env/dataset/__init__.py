"""From images and models to the numbered scenes of a task."""
