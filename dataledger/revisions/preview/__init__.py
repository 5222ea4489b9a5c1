"""--preview: a recipe on a sample, and estimates for the whole. Nothing is committed."""
