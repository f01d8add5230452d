"""Administration: API keys, the audit log, backups, integrity checks and storage migration."""
