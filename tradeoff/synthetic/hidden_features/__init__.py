"""The hidden-feature model of Shi et al., section 2 and appendix B."""
