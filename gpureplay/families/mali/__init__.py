"""The interface of Arm Mali GPUs with a job manager (Midgard and Bifrost)."""
