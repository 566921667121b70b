//! Charts and HTML reports for hopsim.
