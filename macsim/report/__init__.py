"""Reports for people: tables in the terminal, and the pages of a build's folder."""
