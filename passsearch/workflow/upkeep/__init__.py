"""Keeps a manifest in step with sources and toolkits that change."""
