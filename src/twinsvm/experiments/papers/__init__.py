"""The experiments of the IPTSVM and RSSVM papers, for `twinsvm reproduce`."""
