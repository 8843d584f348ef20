//! The form that creates the first admin.

use actix_web::{HttpResponse, web::Query};
use askama::Template;
use mandate::{
    Result, Secret,
    panel::{Form, PageContext},
};
use serde::Deserialize;

use super::session::start_session;
use crate::{
    accounts::{find_by_email, password::PasswordHash, setup, sign_in},
    content,
};

#[derive(Template)]
#[template(path = "accounts/setup.html")]
struct SetupPage<'a> {
    view: &'a PageContext,
    email: &'a str,
    samples: bool,
}

#[derive(Deserialize)]
pub(super) struct SetupQuery {
    token: Secret,
}

async fn check_setup_token(view: &PageContext, link: &SetupQuery) -> Result<()> {
    let token = link.token.clone();
    view.site().read(move |conn, site| setup::validate_token(conn, site, &token)).await
}

pub(super) async fn show_setup_form(view: PageContext, link: Query<SetupQuery>) -> Result<HttpResponse> {
    check_setup_token(&view, &link).await?;
    view.render(&SetupPage { view: &view, email: "", samples: true })
}

#[derive(Deserialize)]
pub(super) struct SetupForm {
    email: String,
    password: Secret,
    samples: Option<String>,
}

pub(super) async fn create_first_admin(
    mut view: PageContext,
    Query(link): Query<SetupQuery>,
    Form(form): Form<SetupForm>,
) -> Result<HttpResponse> {
    check_setup_token(&view, &link).await?;
    let email = form.email.clone();
    let samples = form.samples.is_some();
    let created = async {
        let password = PasswordHash::new(form.password).await?;
        let written = view.site().write(move |conn, site| {
            setup::create_admin(conn, site, &link.token, &email, password)?;
            let admin = find_by_email(conn, site, &email)?;
            if samples {
                content::install_samples(conn, site, &admin.caller())?;
            }
            sign_in::create_session(conn, site, &admin.id)
        });
        written.await
    };
    match created.await {
        Ok(sign_in) => {
            start_session(&mut view, sign_in);
            view.redirect_with_notice("/panel/changes", "Welcome. You are this site's first admin.")
        }
        Err(error) => {
            view.show_error(error)?;
            view.render(&SetupPage { view: &view, email: &form.email, samples })
        }
    }
}
