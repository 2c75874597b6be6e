from fixtures import fixed_seed as fixed_seed
