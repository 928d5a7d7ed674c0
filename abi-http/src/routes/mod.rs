//! The routes, and the OpenAPI document that their own types generate.

mod access;
mod agents;
mod blobs;
mod console;
mod document;
mod facilitator;
mod gateway;
mod market;
mod metrics;
mod operations;
mod params;
mod protocol;
mod quotas;
mod stream;

use std::sync::Arc;

use abi_agents::Index;
use abi_catalog::Catalog;
use abi_core::{Timestamp, members};
use abi_escrow::Escrow;
use abi_x402::{Facilitator, gateway::Gateway};
use axum::{
    Json, Router,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{StatusCode, Uri, request::Parts};
use serde::Serialize;
use tokio::sync::Semaphore;
use utoipa::{
    ToSchema,
    openapi::{
        Info, OpenApi, Paths,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

pub(crate) use self::access::Access;
use self::{market::Fault, metrics::Metrics, quotas::Act};
use crate::{cors, problem::Problem};

struct Context {
    facilitator: Facilitator,
    index: Option<Index>,
    gateway: Option<Gateway>,
    escrow: Option<Escrow>,
    catalog: Option<Catalog>,
    members: Option<Arc<dyn members::Store>>,
    /// One permit for each stream that may be open.
    streams: Arc<Semaphore>,
    access: Access,
    metrics: Metrics,
    openapi: OpenApi,
}

type Shared = State<Arc<Context>>;
type Reply<T> = Result<Json<T>, Problem>;

impl Context {
    fn now(&self) -> Timestamp {
        self.facilitator.settler().clock().now()
    }

    /// Counts one request against its client's quota.
    fn count(&self, act: Act, request: &Parts) -> Result<(), Problem> {
        let Some(quotas) = &self.access.quotas else { return Ok(()) };
        let counted = quotas.count(act, self.access.client(request), self.now());
        counted.map_err(|wait| {
            Problem::rate_limited("too many such requests; wait as Retry-After says", wait)
        })
    }

    fn index(&self) -> Result<&Index, Problem> {
        let message = "no deployment is loaded; the operator must name one";
        self.index.as_ref().ok_or_else(|| Problem::unavailable(message))
    }
}

/// A list.
#[derive(Serialize, ToSchema)]
struct Items<T> {
    items: Vec<T>,
}

/// A series, oldest first.
#[derive(Serialize, ToSchema)]
struct Points<T> {
    points: Vec<T>,
}

/// What is served beside the facilitator.
pub(crate) struct Products {
    pub(crate) index: Option<Index>,
    pub(crate) gateway: Option<Gateway>,
    pub(crate) escrow: Option<Escrow>,
    pub(crate) catalog: Option<Catalog>,
    /// Those who hold keys for the last two.
    pub(crate) members: Option<Arc<dyn members::Store>>,
}

/// Every route, and those of the facilitator alone.
pub(crate) fn routers(facilitator: Facilitator, products: Products, access: Access) -> [Router; 2] {
    let Products { index, gateway, escrow, catalog, members } = products;
    let document = OpenApi::new(Info::new("abi", env!("CARGO_PKG_VERSION")), Paths::new());
    let (router, mut openapi) = OpenApiRouter::with_openapi(document)
        .routes(routes!(root))
        .routes(routes!(openapi))
        .merge(facilitator::routes())
        .merge(operations::routes())
        .merge(protocol::routes())
        .merge(agents::routes())
        .merge(gateway::routes())
        .merge(blobs::routes())
        .merge(stream::routes())
        .merge(market::routes())
        .split_for_parts();
    for name in ["api_key", "agent_key"] {
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        openapi.components.get_or_insert_default().add_security_scheme(name, bearer);
    }

    let metrics = Metrics::new(facilitator.settler(), index.clone());
    let streams = Arc::new(Semaphore::new(stream::MAX_READERS));
    let context = Arc::new(Context {
        facilitator,
        index,
        gateway,
        escrow,
        catalog,
        members,
        streams,
        access,
        metrics,
        openapi,
    });
    let whole = router
        .merge(console::routes())
        .fallback(async |uri: Uri| {
            no_route(&uri, StatusCode::NOT_FOUND, "not_found", "no such route; GET / lists them")
        })
        .method_not_allowed_fallback(async |uri: Uri| {
            let message = "this route takes another method; see the Allow header";
            no_route(&uri, StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
        })
        .layer(cors());
    [whole, facilitator::unprefixed()].map(|router| router.with_state(context.clone()))
}

fn no_route(uri: &Uri, status: StatusCode, error: &'static str, message: &str) -> Response {
    let problem = Problem::new(status, error, message);
    if market::has_path(uri.path()) {
        Fault::from(problem).into_response()
    } else {
        problem.into_response()
    }
}

/// What this server is.
#[derive(Serialize, ToSchema)]
struct Root {
    name: String,
    version: String,
    /// Each as a method and a path.
    routes: Vec<String>,
}

/// List every route
#[utoipa::path(get, path = "/", operation_id = "listRoutes", tag = "operations", responses((status = OK, description = "The routes", body = Root)))]
async fn root(State(context): Shared) -> Json<Root> {
    let OpenApi { info, paths, .. } = &context.openapi;
    let routes = paths.paths.iter().flat_map(|(path, item)| {
        let methods = [
            ("GET", &item.get),
            ("POST", &item.post),
            ("PUT", &item.put),
            ("PATCH", &item.patch),
            ("DELETE", &item.delete),
        ]
        .into_iter();
        methods.filter(|(_, it)| it.is_some()).map(move |(method, _)| format!("{method} {path}"))
    });
    Json(Root { name: info.title.clone(), version: info.version.clone(), routes: routes.collect() })
}

/// Describe this API
#[utoipa::path(
    get,
    path = "/openapi.json",
    operation_id = "getOpenApi",
    tag = "operations",
    responses((status = OK, description = "An OpenAPI 3.1 document", body = Object))
)]
async fn openapi(State(context): Shared) -> Response {
    document::serve(&context.openapi)
}
