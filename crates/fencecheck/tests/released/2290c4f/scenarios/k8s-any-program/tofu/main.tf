terraform {
  required_providers {
    kubernetes = { source = "registry.terraform.io/hashicorp/kubernetes" }
  }
}

variable "mode" { type = string }

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name      = "from-tofu"
    namespace = "shop"
    labels    = { tofu-estate = "app" }
  }
  data = { mode = var.mode }
}
