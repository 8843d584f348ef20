//! Loopback mocks of an agent's website and of a reverse proxy.

use std::{collections::HashMap, sync::Arc};

use axum::{Router, body::Body, extract::Request, response::Response};
use parking_lot::Mutex;
use tokio::net::TcpListener;

/// Serves `router` until the test ends, and returns its URL.
pub async fn serve_router(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Returns the configured response for each path. A request for any other path hangs.
#[derive(Clone, Default)]
pub struct MockWebsite {
    pub url: String,
    pages: Arc<Mutex<HashMap<String, (u16, String)>>>,
    pub requested_paths: Arc<Mutex<Vec<String>>>,
}

impl MockWebsite {
    pub async fn start() -> Self {
        let website = Self::default();
        let handler = website.clone();
        let url = serve_router(
            Router::new().fallback(move |request: Request| handler.clone().handle_request(request)),
        )
        .await;
        Self { url, ..website }
    }

    /// Sets the response for `path`, and returns its URL.
    pub fn set_response(&self, path: &str, status: u16, body: impl ToString) -> String {
        self.pages.lock().insert(path.to_owned(), (status, body.to_string()));
        format!("{}{path}", self.url)
    }

    async fn handle_request(self, request: Request) -> Response {
        self.requested_paths.lock().push(request.uri().path().to_owned());
        let page = self.pages.lock().get(request.uri().path()).cloned();
        let Some((status, body)) = page else { return std::future::pending().await };
        let response = Response::builder().status(status).header("Location", "/moved");
        response.header("Cache-Control", "max-age=600").body(Body::from(body)).unwrap()
    }
}

/// A reverse proxy with configurable fault injection.
#[derive(Clone, Default)]
pub struct MockProxy {
    pub url: String,
    pub upstream: Arc<Mutex<String>>,
    pub fault: Arc<Mutex<Option<ProxyFault>>>,
}

#[derive(Clone, Copy)]
pub enum ProxyFault {
    DropsAuthorization,
    /// Answers 404 for the paths that contain this.
    Hides(&'static str),
}

impl MockProxy {
    pub async fn start() -> Self {
        let proxy = Self::default();
        let handler = proxy.clone();
        Self {
            url: serve_router(
                Router::new().fallback(move |request: Request| handler.clone().forward_request(request)),
            )
            .await,
            ..proxy
        }
    }

    async fn forward_request(self, request: Request) -> Response {
        let (mut head, body) = request.into_parts();
        let fault = *self.fault.lock();
        let url = format!("{}{}", self.upstream.lock(), head.uri);
        match fault {
            Some(ProxyFault::DropsAuthorization) => drop(head.headers.remove("Authorization")),
            Some(ProxyFault::Hides(part)) if url.contains(part) => {
                return Response::builder().status(404).body(Body::empty()).unwrap();
            }
            _ => {}
        }
        let request = crate::tests::support::browser::Browser::new(&url).client.request(head.method, &url);
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        axum::http::Response::from(request.headers(head.headers).body(body).send().await.unwrap())
            .map(Body::new)
    }
}
