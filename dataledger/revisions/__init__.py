"""The ways to make a revision. Each is a short recipe that ends in a `draft.Draft`."""
