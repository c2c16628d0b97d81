"""A saved model: what it holds, its file, the checks on that, and every migration."""
