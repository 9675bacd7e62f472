"""./run package: the relocatable tarball and the wheel."""
