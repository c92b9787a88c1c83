"""What is the vendor's: its compilers' plans, PTX, cubins, builtins and the limits of its GPUs."""
