//! The socket that the server listens on, and its TLS.

use std::net::{SocketAddr, TcpListener};

use mandate::{Error, Result};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::config::Tls;

/// Binds `address`.
pub fn bind_listener(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() {
            tokio::net::TcpSocket::new_v4()
        } else {
            tokio::net::TcpSocket::new_v6()
        }?;
        socket.set_reuseaddr(cfg!(unix))?;
        // Connections inherit this. It closes one whose client has read nothing for so long, for
        // which actix-web has no deadline.
        #[cfg(target_os = "linux")]
        rustix::net::sockopt::set_tcp_user_timeout(&socket, 30_000)?;
        socket.bind(address)?;
        // The standard library's backlog of 128 overflows when many agents reconnect at once.
        socket.listen(4096)?.into_std()
    };
    bind().map_err(|cause: std::io::Error| {
        Error::unavailable(format!("Cannot listen on {address}: {cause}. Set MANDATE_LISTEN."))
    })
}

pub(crate) fn load_tls_config(Tls { certificate, key }: &Tls) -> Result<rustls::ServerConfig> {
    let build_read_error = |setting: &str, path: &std::path::Path, cause: &dyn std::fmt::Display| {
        Error::invalid(format!("{setting} ({}) could not be read as PEM: {cause}.", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain = chain.map_err(|cause| build_read_error("MANDATE_TLS_CERT", certificate, &cause))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(|cause| build_read_error("MANDATE_TLS_KEY", key, &cause))?;
    #[allow(
        deprecated,
        reason = "the post-quantum provider needs more than a C compiler to build everywhere"
    )]
    let provider = rustls::crypto::ring::default_provider();
    rustls::ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .map_err(|cause| {
            Error::invalid(format!(
                "MANDATE_TLS_CERT and MANDATE_TLS_KEY do not make a usable pair: {cause}."
            ))
        })
}
