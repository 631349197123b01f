"""The kernel compiler's back end for the V3D's QPUs."""
