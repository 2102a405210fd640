"""What a browser shows: the page, the site and its server, and a notebook's HTML."""
