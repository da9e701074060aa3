"""Side-by-side runs against the peers, through the public API."""
