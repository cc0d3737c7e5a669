"""Running streams: in this process, or each in a Ray Train worker."""
