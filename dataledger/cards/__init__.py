"""What a dataset holds, or what a run read, in the forms in which that is published."""
