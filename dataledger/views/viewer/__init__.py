"""`dataledger ui`: a read-only viewer in the browser, with a module for each subject's pages."""
