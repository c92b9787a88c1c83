"""Everything that passsearch stores."""
