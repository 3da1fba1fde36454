"""What a job may write, replace or remove."""

from petl_methods.atomic import replacing, require_free, require_writable, write_json, write_text

__all__ = ["replacing", "require_free", "require_writable", "write_json", "write_text"]
