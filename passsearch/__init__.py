"""passsearch. These modules are internal; docs/commands.md describes the public interface."""

__version__ = "0.1.0"
