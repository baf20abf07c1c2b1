//! One run of any of the four commands.

use anyhow::{Context, Result};
use stellar_agent_chain::registry::Registries;
use stellar_agent_protocol::{AccountId, Digest, Hashed, Timestamp, ValidationRequest};
use stellar_agent_transport::HttpClient;

use super::agent::Agent;
use super::command::Order;
use super::journal::Journal;
use super::plan::Action;
use super::report::{Report, Step};
use super::signers::Signers;
use super::standing::Subject;
use super::{preflight, search};
use crate::output::log;
use crate::project::Project;

pub(super) struct Launch {
    pub order: Order,
    pub project: Project,
    pub registries: Registries,
    pub subject: Subject,
    pub agent: Option<Agent>,
    /// The request that this run sends, or has resumed.
    pub request: Option<Hashed<ValidationRequest>>,
    /// The request that makes another needless.
    pub earlier_request: Option<Digest>,
    pub steps: Vec<Step>,
    /// The agents below this id have been searched.
    searched: u32,
    /// For agents' URIs: a mistyped id or a gifted agent leads to one that a stranger chose.
    guarded: HttpClient,
}

impl Launch {
    pub async fn run(order: Order) -> Result<Report> {
        let project = Project::load(&order.common.project).await?;
        let mut signers = Signers::open(&order, project.network, project.pay_to).await?;
        let registries = project.registries(preflight::check(&project, &order).await?);
        let (subject, guarded) = (project.subject(), project.guarded_http());
        let mut launch = Self {
            order,
            project,
            registries,
            subject,
            agent: None,
            request: None,
            earlier_request: None,
            steps: Vec::new(),
            searched: 0,
            guarded,
        };
        if let Err(error) = launch.carry_out(&mut signers).await {
            signers.finish(Err(&format!("{error:#}"))).await;
            return Err(error);
        }
        let report = launch.report().await;
        signers.finish(Ok(&report.next.join(" "))).await;
        Ok(report)
    }

    async fn carry_out(&mut self, signers: &mut Signers) -> Result<()> {
        if self.order.common.dry_run {
            let actions = self.plan(signers).await?;
            self.steps = self.price(&actions, signers).await?;
            return self.write_request().await;
        }
        let journal = Journal::open(
            self.project.config_path(),
            self.project.network,
            &self.subject.manifest_url,
        )?;
        self.resume(&journal).await?;
        let actions = self.plan(signers).await?;
        self.price(&actions, signers).await?;
        self.write_request().await?;
        for action in actions {
            if action == Action::RequestValidation && self.request.is_none() {
                self.draft_request()?;
                self.write_request().await?;
            }
            self.send(action, signers, &journal).await?;
        }
        Ok(())
    }

    pub async fn read_agent(&mut self) -> Result<()> {
        if let Some(id) = self.subject.agent_id {
            self.agent = Agent::read(&self.registries, &self.guarded, id).await?;
        }
        Ok(())
    }

    /// Takes up a registration that `owner` has made for this manifest before, if there is one.
    pub async fn adopt_own_agent(&mut self, owner: AccountId) -> Result<bool> {
        let (http, url) = (&self.guarded, &self.subject.manifest_url);
        (self.agent, self.searched) =
            search::own_agent(&self.registries, http, owner, url, self.searched).await?;
        let Some(id) = self.agent.as_ref().map(|agent| agent.id) else { return Ok(false) };
        log(format!("this provider is registered already, as agent {id}"));
        self.save_agent_id(id).map(|()| true)
    }

    pub fn save_agent_id(&mut self, id: u32) -> Result<()> {
        self.subject.agent_id = Some(id);
        if self.order.common.dry_run || self.project.config_path().is_none() {
            return Ok(());
        }
        let saved = self.project.save_agent_id(id).with_context(|| {
            format!("registered as agent {id}, but cannot save that; set provider.agentId to {id}")
        })?;
        log(format!("saved agent id {id} in {}", saved.display()));
        Ok(())
    }

    pub fn draft_request(&mut self) -> Result<()> {
        let id = self.subject.agent_id.context("the provider is not registered")?;
        let validator = self.order.validator.context("there is no validator to ask")?;
        let now = Timestamp::from_millisecond(Timestamp::now().as_millisecond())?;
        let url = &self.subject.manifest_url;
        let request = ValidationRequest::new(id, self.project.network, url, validator, now);
        self.request = Some(Hashed::new(&request).context("the request is not valid")?);
        Ok(())
    }

    async fn write_request(&self) -> Result<()> {
        let Some(path) = &self.order.out else { return Ok(()) };
        match (&self.request, self.earlier_request) {
            (_, Some(_)) => {
                log(format!("no new request is made, so {} is not written", path.display()))
            }
            (Some(request), None) => tokio::fs::write(path, request.canonical())
                .await
                .with_context(|| format!("cannot write {}; check --out", path.display()))?,
            (None, None) => {}
        }
        Ok(())
    }
}
