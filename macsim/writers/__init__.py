"""Files out, written atomically and never over a file that macsim did not write."""
