-- One row: the URL at which `mandate serve` last ran.
CREATE TABLE mandate_server_url (
    url TEXT PRIMARY KEY
);
