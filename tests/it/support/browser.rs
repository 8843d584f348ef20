//! An HTTP client that simulates a browser: cookies, links and forms.

use std::{fmt, sync::Arc};

use reqwest::{
    Client, RequestBuilder, Url,
    cookie::Jar,
    header::{HeaderMap, LOCATION},
    redirect::Policy,
};
use scraper::{ElementRef, Html, Selector};

/// Keeps cookies, and follows redirects as long as they stay on the site. Clones share cookies.
#[derive(Clone)]
pub struct Browser {
    pub base: String,
    pub client: Client,
    pub cookies: Arc<Jar>,
}

impl Browser {
    pub fn new(base: &str) -> Self {
        Self::with_client_options(base, |client| client)
    }

    pub fn with_headers(base: &str, headers: HeaderMap) -> Self {
        Self::with_client_options(base, |client| client.default_headers(headers))
    }

    pub fn with_client_options(
        base: &str,
        change: impl FnOnce(reqwest::ClientBuilder) -> reqwest::ClientBuilder,
    ) -> Self {
        let on_site = Policy::custom(|hop| {
            let stays = hop.url().origin() == hop.previous()[0].origin() && hop.previous().len() < 10;
            if stays { hop.follow() } else { hop.stop() }
        });
        let client = change(Client::builder().no_proxy().tls_built_in_root_certs(false));
        let cookies = Arc::<Jar>::default();
        let client = client.cookie_provider(Arc::clone(&cookies)).redirect(on_site).build().unwrap();
        Self { base: base.to_owned(), client, cookies }
    }

    /// The URL of a path on the site. A whole URL stays as it is.
    pub fn url(&self, path: &str) -> Url {
        Url::parse(&self.base).unwrap().join(path).unwrap()
    }

    pub async fn get(&self, path: &str) -> BrowserPage {
        self.send(self.client.get(self.url(path))).await
    }

    /// Posts fields that no page offered, with this browser's own CSRF token.
    pub async fn post(&self, path: &str, fields: &[(&str, &str)]) -> BrowserPage {
        let token = self.get("/panel/account").await.attribute("[name=csrf]", "value");
        self.send(self.client.post(self.url(path)).form(&[fields, &[("csrf", &token)]].concat())).await
    }

    pub async fn send(&self, request: RequestBuilder) -> BrowserPage {
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let url = response.url().clone();
        let headers = response.headers().clone();
        BrowserPage { browser: self.clone(), status, url, headers, body: response.text().await.unwrap() }
    }

    pub async fn sign_in(&self, email: &str, password: &str) -> BrowserPage {
        let login = self.get("/panel/login?next=/panel/account").await;
        login.form("Sign in").set("email", email).set("password", password).submit().await
    }
}

/// A response, after redirects.
pub struct BrowserPage {
    pub browser: Browser,
    pub status: u16,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: String,
}

fn parse_selector(css: &str) -> Selector {
    Selector::parse(css).unwrap()
}

fn get_element_text(element: ElementRef) -> String {
    element.text().collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ")
}

impl BrowserPage {
    /// The text of each element that `css` selects.
    pub fn texts(&self, css: &str) -> Vec<String> {
        Html::parse_document(&self.body).select(&parse_selector(css)).map(get_element_text).collect()
    }

    /// The page's text content, on one line.
    pub fn text(&self) -> String {
        self.texts("body").concat()
    }

    /// An attribute of each element that `css` selects.
    pub fn attributes(&self, css: &str, name: &str) -> Vec<String> {
        let html = Html::parse_document(&self.body);
        html.select(&parse_selector(css))
            .filter_map(|element| element.attr(name).map(str::to_owned))
            .collect()
    }

    #[track_caller]
    pub fn attribute(&self, css: &str, name: &str) -> String {
        self.attributes(css, name).into_iter().next().unwrap_or_else(|| panic!("no {css} in {self:?}"))
    }

    /// A header's value, or the empty string.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Where a redirect that leaves the site points.
    #[track_caller]
    pub fn location(&self) -> Url {
        self.header(LOCATION.as_str()).parse().unwrap_or_else(|_| panic!("no redirect: {self:?}"))
    }

    #[track_caller]
    pub fn assert_contains(&self, substring: &str) -> &Self {
        assert!(self.text().contains(substring), "{substring:?} is not in {self:?}");
        self
    }

    #[track_caller]
    pub fn assert_not_contains(&self, substring: &str) -> &Self {
        assert!(!self.text().contains(substring), "{substring:?} is in {self:?}");
        self
    }

    #[track_caller]
    pub fn assert_status(&self, status: u16) -> &Self {
        assert_eq!(self.status, status, "{self:?}");
        self
    }

    /// Follows the first link with this text.
    pub async fn follow(&self, label: &str) -> BrowserPage {
        let position = self.texts("a[href]").iter().position(|text| text == label);
        let href = &self.attributes("a[href]", "href")
            [position.unwrap_or_else(|| panic!("no link {label:?} in {self:?}"))];
        self.browser.get(self.url.join(href).unwrap().as_str()).await
    }

    /// Presses the first button with this label, leaving its form as it is.
    pub async fn press(&self, label: &str) -> BrowserPage {
        self.form(label).submit().await
    }

    /// The form of the first button with this label, filled in as the page has it.
    #[track_caller]
    pub fn form(&self, label: &str) -> BrowserForm {
        let html = Html::parse_document(&self.body);
        let button = html
            .select(&parse_selector("button:not([disabled])"))
            .find(|button| get_element_text(*button) == label);
        let button = button.unwrap_or_else(|| panic!("no button {label:?} in {self:?}"));
        let form_of = |control: ElementRef<'_>| match control.attr("form") {
            Some(id) => html.select(&parse_selector(&format!("form#{id}"))).next().map(|form| form.id()),
            None => control
                .ancestors()
                .filter_map(ElementRef::wrap)
                .find(|a| a.value().name() == "form")
                .map(|form| form.id()),
        };
        let form = ElementRef::wrap(html.tree.get(form_of(button).expect("a form")).unwrap()).unwrap();
        let controls = parse_selector("input, select, textarea");
        let controls = html.select(&controls).filter(|control| form_of(*control) == Some(form.id()));
        let setting = |name| button.attr(&format!("form{name}")).or(form.attr(name)).unwrap_or_default();
        BrowserForm {
            browser: self.browser.clone(),
            action: self.url.join(setting("action")).unwrap(),
            posts: setting("method") == "post",
            fields: controls.chain([button]).filter_map(get_control_field).collect(),
        }
    }
}

/// The name and value that `control` submits.
fn get_control_field(control: ElementRef) -> Option<(String, String)> {
    let name = control.attr("name").filter(|_| control.attr("disabled").is_none())?;
    let value = match (control.value().name(), control.attr("type")) {
        ("textarea", _) => control.text().collect::<String>().replace('\n', "\r\n"),
        ("select", _) => {
            let first = |css| control.select(&parse_selector(css)).next();
            let option = first("option[selected]").or_else(|| first("option"))?;
            option.attr("value").map_or_else(|| get_element_text(option), str::to_owned)
        }
        (_, Some("checkbox" | "radio")) => {
            control.attr("checked").and(control.attr("value").or(Some("on")))?.to_owned()
        }
        _ => control.attr("value").unwrap_or_default().to_owned(),
    };
    Some((name.to_owned(), value))
}

impl fmt::Debug for BrowserPage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} {:.3000}", self.status, self.url, self.text())
    }
}

/// A form that is being filled in.
#[derive(Clone)]
pub struct BrowserForm {
    /// The browser that will send it.
    pub browser: Browser,
    pub action: Url,
    posts: bool,
    pub fields: Vec<(String, String)>,
}

impl BrowserForm {
    pub fn set(self, name: &str, value: &str) -> Self {
        self.set_all(name, &[value])
    }

    /// Sets field `name` to exactly `values`, as ticking and unticking checkboxes does.
    pub fn set_all(mut self, name: &str, values: &[&str]) -> Self {
        self.fields.retain(|(field, _)| field != name);
        self.fields.extend(values.iter().map(|value| (name.to_owned(), (*value).to_owned())));
        self
    }

    pub async fn submit(mut self) -> BrowserPage {
        let client = &self.browser.client;
        let request = if self.posts {
            client.post(self.action).form(&self.fields)
        } else {
            self.action.set_query(None);
            client.get(self.action).query(&self.fields)
        };
        self.browser.send(request).await
    }
}
