name: spherical
