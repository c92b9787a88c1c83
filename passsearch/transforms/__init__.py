"""The ways to change a kernel, a file or folder each. docs/transforms.md shows how to add one."""
