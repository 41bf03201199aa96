//! The JSON routes, translated to calls on the services.
