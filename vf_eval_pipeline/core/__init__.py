"""Types, protocols, errors and canonical JSON. Nothing here touches a file or a socket."""
