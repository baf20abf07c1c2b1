//! Opening, migrating and group-committing the databases of Stellar Agent Services.
