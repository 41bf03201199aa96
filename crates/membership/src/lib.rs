//! Who is in the cluster, and how they are doing.
