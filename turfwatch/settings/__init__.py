"""Settings, one module a group. Each field is a flag, an environment variable and a TOML key."""
