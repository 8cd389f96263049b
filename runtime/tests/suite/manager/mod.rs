mod election;
mod endpoints;
mod lifecycle;
mod rbac;

use trimtab::Endpoints;

pub(crate) async fn get(endpoints: &Endpoints, uri: &str) -> (u16, String) {
    let Ok(response) =
        tower::ServiceExt::oneshot(endpoints.clone(), http::Request::get(uri).body(()).unwrap())
            .await;
    (response.status().as_u16(), response.into_body())
}
