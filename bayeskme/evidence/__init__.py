"""The core of every test, screen and monitor: views, a design, a null and a mixture prior."""
