"""Map and shuffle, on this machine or on Ray. It knows nothing of documents."""
