"""How each library is called. Only child processes import these, so a missing one is just a failure."""
