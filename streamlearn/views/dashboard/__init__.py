"""The page on which a camera is watched and taught. `server.serving` starts it; it needs the `dashboard` extra."""
